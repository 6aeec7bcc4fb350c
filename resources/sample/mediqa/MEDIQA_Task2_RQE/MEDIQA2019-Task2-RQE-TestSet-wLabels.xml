<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task2-RQE-TestSet>
<pair pid="1" value="true">
<chq>Food keeps sticking in my throat. What might be the reason?</chq>
<faq>What causes dysphagia?</faq>
</pair>
<pair pid="2" value="true">
<chq>What harm can prednisolone do if I take it for months?</chq>
<faq>What are the side effects of prednisolone?</faq>
</pair>
<pair pid="3" value="true">
<chq>How soon will I walk after a hip arthroplasty?</chq>
<faq>How long is recovery after hip replacement?</faq>
</pair>
<pair pid="4" value="true">
<chq>Two of my aunts have glaucoma. Does it run in families?</chq>
<faq>Is glaucoma inherited?</faq>
</pair>
<pair pid="5" value="false">
<chq>Two of my aunts have glaucoma. Does it run in families?</chq>
<faq>How is glaucoma treated?</faq>
</pair>
<pair pid="6" value="true">
<chq>My hands itch and crack from dermatitis. How do I clear it up?</chq>
<faq>How is dermatitis treated?</faq>
</pair>
<pair pid="7" value="true">
<chq>I have diabetes. How can I protect my eyes from retinopathy?</chq>
<faq>How can diabetic retinopathy be prevented?</faq>
</pair>
<pair pid="8" value="false">
<chq>Food keeps sticking in my throat. What might be the reason?</chq>
<faq>What causes dyspnea?</faq>
</pair>
<pair pid="9" value="false">
<chq>My hands itch and crack from dermatitis. How do I clear it up?</chq>
<faq>Is dermatitis contagious?</faq>
</pair>
<pair pid="10" value="false">
<chq>I have diabetes. How can I protect my eyes from retinopathy?</chq>
<faq>How can sunburn be prevented?</faq>
</pair>
<pair pid="11" value="false">
<chq>How soon will I walk after a hip arthroplasty?</chq>
<faq>What are artificial hips made of?</faq>
</pair>
<pair pid="12" value="false">
<chq>What harm can prednisolone do if I take it for months?</chq>
<faq>How should prednisolone be stored?</faq>
</pair>
</MEDIQA2019-Task2-RQE-TestSet>
